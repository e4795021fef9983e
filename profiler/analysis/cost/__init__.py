"""The static cost of a loop: `loop.analyse_loops`, then `prediction.predict` to add memory."""
