"""MLflow: runs, registered versions, and the server that shows them."""
