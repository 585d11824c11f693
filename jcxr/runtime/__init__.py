"""The process itself: threads, devices, the allocator, and the other processes of a job."""
