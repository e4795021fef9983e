"""From a recording and the code that it sampled to a profile."""
