"""What the commands show, as data. Views talk to the API server, never to the operator, and print nothing."""
