"""The studies of Garg (2026) and Vicedomini et al. (2020), and the general parts that they are made of."""
