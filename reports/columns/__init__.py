"""The one list of a row's figures, which every format of a profile is drawn from."""
