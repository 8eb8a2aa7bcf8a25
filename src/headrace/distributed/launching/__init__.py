"""Starting the processes of a job, telling each its place, and ending them all."""
