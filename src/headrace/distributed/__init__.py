"""How the processes of a job find each other and talk: a ring over MPI, and parameter servers over gRPC.

Nothing here knows of Programs. Importing this package loads neither library, nor NumPy.
"""
