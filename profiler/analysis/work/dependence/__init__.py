"""What ties a loop's iterations together, by its code and the addresses that it was seen to use."""
