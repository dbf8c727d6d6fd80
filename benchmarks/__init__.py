"""Quality, speed and memory, beside the peers. Run each module with `python -m`."""
