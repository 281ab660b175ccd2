"""Training curves as the alerts of a real stream, from any mix of data sets."""
