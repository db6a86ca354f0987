"""Making datasets inside the engine, when the source is there too."""
