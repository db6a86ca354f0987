"""Where baskets come from: stores, files and Python objects. A source is only ever read."""
