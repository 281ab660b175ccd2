"""Offline work: data sets, fitting, evaluation and the experiments of the papers."""
