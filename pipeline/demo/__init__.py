"""The generated demo site."""
