"""Growing tables: rows by any int64 id, in a compiled hash table. They know nothing of Programs or servers."""
