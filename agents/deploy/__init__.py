"""Model folders, and the policy that they hold."""
