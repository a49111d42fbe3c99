"""Speed and many-seed accuracy studies. `make bench` runs them."""
