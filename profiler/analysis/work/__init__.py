"""What loops did, from sampled registers. docs/work.md explains the method.

sightings -> positions -> trips and rates -> trial iterations -> frequencies -> counts -> records
"""
