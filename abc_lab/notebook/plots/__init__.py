"""The plots of `Results`."""
