"""One review: what is asked, the pods in it, what a section may read and report, and the answer."""
