"""Tables as people save or type them, read into DataFrames whose index holds the row numbers that they see."""
