"""Opens what earlier releases stored. It is imported only when such a file is opened."""
