"""The only place that speaks to the API server."""
