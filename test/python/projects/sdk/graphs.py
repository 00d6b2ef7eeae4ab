from kit import loop_of, tools

loop = loop_of(tools)
