-- Until the library is loaded, the server cannot know that any role may store these.

GRANT SET ON PARAMETER kann.recall, kann.slack, kann.confidence, kann.kernel, kann.cache_size TO PUBLIC;
