"""Results for a terminal or a pipe. Text reaches rich as `Text`, never as markup."""
