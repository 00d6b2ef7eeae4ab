GREETING = "from the helper"
