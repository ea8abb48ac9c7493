"""The selection methods: generators of snapshots, of which the last has the status FINISHED."""
