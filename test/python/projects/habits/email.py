from email.utils import parseaddr

from kit import one_node, saying

graph = one_node("greet", lambda _: saying(parseaddr("Ada <ada@example.com>")[0]))
