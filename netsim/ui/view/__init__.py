"""`netsim view`: stepping in the browser."""
