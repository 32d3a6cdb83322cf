"""What any program needs: files, processes, seeds, start-up and signals."""
