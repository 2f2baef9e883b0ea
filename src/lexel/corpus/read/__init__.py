"""Reading a corpus: finding its files, and taking records from them."""
