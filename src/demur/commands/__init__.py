"""What the commands do: source -> decider -> sinks, and a summary as plain data."""
