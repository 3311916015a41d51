"""Problems that are given as tables, maps or files."""
