"""Networks: their builders, their NumPy form and their h5 files."""
