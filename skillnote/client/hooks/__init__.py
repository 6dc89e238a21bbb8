"""What runs inside an agent. It is quick, so it imports late, and it never fails or holds the agent up."""
