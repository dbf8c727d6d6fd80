"""The use cases of a state, each written once. The library, command line and service call them.

`Runtime` changes a state, `StateReader` reads one, and `opening` gives either for a path.
"""
