"""What learning under a cost limit needs: estimates, forecasts and a safe policy."""
