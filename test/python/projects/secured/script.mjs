import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";

const greet = (_, { configurable }) => ({ messages: [{ role: "ai", content: `JavaScript, ${configurable.user_id}` }] });

export const graph = new StateGraph(MessagesAnnotation).addNode("greet", greet).addEdge(START, "greet").compile();
