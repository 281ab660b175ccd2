"""The stream: a worker's router and scorer, their topics, and the commands around them."""
