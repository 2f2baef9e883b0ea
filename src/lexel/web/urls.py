"""Every route."""

from django.urls import path

from lexel.web import chat, playground, replies
from lexel.web.api import api
from lexel.web.assets import asset
from lexel.web.login import login

urlpatterns = [
    path("", chat.home, name="home"),
    path("login", login, name="login"),
    path("static/<path:name>", asset),
    path("playground", playground.text, name="playground"),
    path("playground/conversation", playground.conversation, name="playground-conversation"),
    path("playground/conversation/<uuid:id>", playground.conversation, name="playground-saved"),
    path("chat", chat.new, name="chat"),
    path("chat/<uuid:id>", chat.saved, name="conversation"),
    path("chat/<uuid:id>/ask", chat.ask, name="ask"),
    path("chat/<uuid:id>/stop", chat.stop, name="stop"),
    path("chat/<uuid:id>/<int:number>/again", chat.again, name="again"),
    path("chat/<uuid:id>/<int:number>/reply", replies.stream, name="reply"),
    path("", api.urls),
]
