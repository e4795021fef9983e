"""What is kept on disk: saved profiles and the user's cache folder."""
