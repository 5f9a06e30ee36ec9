// Code without lines, as most of a framework's library is.
asm(".text\n.skip 100000");
