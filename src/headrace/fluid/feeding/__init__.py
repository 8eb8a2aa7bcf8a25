"""Getting batches to a program: queues that threads fill, and the variables and loaders in front of them."""
