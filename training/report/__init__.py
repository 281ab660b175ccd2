"""Self-contained HTML reports, their charts, the evaluation of a model and its card."""
