"""The guided tour. Everything that it prints is read back from the cluster."""
