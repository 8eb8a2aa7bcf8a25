"""Writing a job for a cluster, and handing it over."""
