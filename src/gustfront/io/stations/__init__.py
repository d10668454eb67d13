"""Wind readings from station tables: reading, checking and gridding them."""
