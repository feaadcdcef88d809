"""One module per resource. A route parses, calls the engine, and builds the response."""
