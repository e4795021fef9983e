"""What bounds each hot loop, from its measured rates and the machine's ceilings."""
