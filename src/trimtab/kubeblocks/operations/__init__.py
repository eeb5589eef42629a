"""Day-2 requests. Each edits its Cluster's spec, follows what comes of that, and takes back an edit that fails."""
