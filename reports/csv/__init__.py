"""Results as flat tables: CSV, and the same columns for pandas."""
