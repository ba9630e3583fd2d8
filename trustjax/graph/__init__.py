"""Work on the trust graph and on other sparse matrices. Everything here runs on the host."""
