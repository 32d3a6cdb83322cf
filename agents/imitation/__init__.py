"""Starting from what people already have: recordings, controllers, and a clone of either."""
